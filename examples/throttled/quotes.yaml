StartAt: Parcels
States:
  Parcels:
    Type: Map
    MaxConcurrency: 4
    ItemReader:
      Resource: arn:aws:states:::maprun:readFile
      ReaderConfig: {InputType: CSV}
      Parameters: {Path: parcels.csv}
    ItemProcessor:
      ProcessorConfig: {Mode: DISTRIBUTED, ExecutionType: STANDARD}
      StartAt: Quote
      States:
        Quote:
          Type: Task
          Resource: arn:aws:states:::http:invoke
          Parameters:
            ApiEndpoint: http://127.0.0.1:8090/v1/quote
            Method: GET
            InvocationConfig: {ConnectionArn: shipping}
            QueryParameters:
              country.$: $.country
              grams.$: $.grams
          Retry:
            - ErrorEquals: [States.Http.StatusCode.429, States.Http.Socket]
              MaxAttempts: 8
              MaxDelaySeconds: 30
              JitterStrategy: FULL
          OutputPath: $.ResponseBody
          End: true
    ResultPath: null # the results are read with "maprun results"
    End: true
