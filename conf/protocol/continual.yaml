defaults:
  - online

name: continual
reset: never
