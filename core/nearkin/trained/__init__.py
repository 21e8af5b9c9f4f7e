"""A trained model as data: the arrays and the indexes that a version stores."""
