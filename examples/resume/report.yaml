Comment: Fetches a month's orders and sums them up. The last state has a typo.
Parameters:
  month: march
StartAt: Fetch
States:
  Fetch:
    Type: Task
    Resource: arn:aws:lambda:us-east-1:123456789012:function:fetch
    Parameters:
      month.$: $month
    Next: Report
  Report:
    Type: Pass
    Parameters:
      summary.$: "States.Format('{}: {} orders, {} EUR', $month, $.orders, $.totl)"
    End: true
