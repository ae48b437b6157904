functions:
  check-accounts:
    command: [./bootstrap]
    mode: lambda
