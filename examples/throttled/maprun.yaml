connections:
  shipping:
    allow: [http://127.0.0.1:8090/v1/]
    rate: 50/s # more than the server will take, to show what happens then
