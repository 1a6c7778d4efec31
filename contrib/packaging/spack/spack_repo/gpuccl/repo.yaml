repo:
  namespace: gpuccl
  api: v2.0
