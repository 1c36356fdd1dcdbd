# @package _global_
# Makes online a method's default protocol.
defaults:
  - override /protocol: online
