name: demo
credit: >-
  Sample data of DeepForest 2.1.0 (MIT licence, 2019 Ben Weinstein), with its labels of the forest.
  The photo of pelicans is model-labelled.
classes: [white bird, tree]
