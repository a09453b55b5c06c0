"""What a fitted model can tell: each module serves a few of `Model`'s methods."""
