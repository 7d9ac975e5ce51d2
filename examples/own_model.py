"""A model of your own: attention over a user's history, then one step of adaptation.

coldframe train --method examples/own_model.py --data ml-100k --privacy none
"""

import numpy as np
import torch

import coldframe


class AttentiveHead(coldframe.Model):
    """An item is a row [1, bias, embedding...], and ratings run from -2 to 2."""

    def initial_weights(self, random):
        width = 2 + self.dim
        return {
            "head": np.pad([0.5, 1.0], (0, self.dim)),  # a usual rating, plus the item's bias
            "attention": np.zeros(width),
            "step": np.pad([1.0, 0.5], (0, self.dim), constant_values=3.0),
        }

    def adapt(self, weights, items, ratings):
        errors = ratings - items @ weights["head"]
        level = errors.sum() / (len(ratings) + 3)
        shares = torch.softmax(items @ weights["attention"], dim=0)
        slope = (shares * (errors - level)) @ items
        return level, weights["head"] + weights["step"] * slope * len(ratings) / (len(ratings) + 20)

    def predict(self, weights, user, item):
        level, head = user
        return level + item @ head
