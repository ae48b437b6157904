functions:
  fetch:
    command: [sh, fetch.sh]
