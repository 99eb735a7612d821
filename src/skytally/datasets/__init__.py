"""Reading other people's labels, predictions, counts and proposals, and importing data sets."""
