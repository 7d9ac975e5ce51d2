"""The functions that `coldframe` exports."""
