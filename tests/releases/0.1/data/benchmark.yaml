format_version: 1
name: custom
classes:
- car
- ship
