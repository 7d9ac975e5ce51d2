"""Interaction Distribution Transfer (Liu et al.). Equation numbers are that paper's."""
