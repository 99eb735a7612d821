%YAML 1.1
---
train: images
val: images
names:
  0: red
  1: blue
