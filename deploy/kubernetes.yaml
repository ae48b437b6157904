# One engine as a Job, and its workers. Put in your image, buckets and command, then:
#
#   kubectl create secret generic maprun-queue --from-literal=MAPRUN_QUEUE_TOKEN=$(openssl rand -hex 24)
#   kubectl create secret generic maprun-aws --from-literal=AWS_REGION=... \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -f kubernetes.yaml
#
# Workers run until they are deleted.
apiVersion: batch/v1
kind: Job
metadata:
  name: thumbs
spec:
  # Each new pod redrives: it carries on an interrupted run, and tries failed items again.
  backoffLimit: 6
  podReplacementPolicy: Failed
  template:
    metadata:
      labels: {app: thumbs-engine}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      securityContext: {runAsNonRoot: true}
      containers:
        - name: engine
          image: registry.example.com/thumbs:1
          command: [job.sh]
          args: [thumbs, "s3://photos/2026/", -j, "160", --out, "s3://results/thumbs", --, python3, /app/thumb.py]
          env:
            - {name: MAPRUN_STATE, value: "s3://results/state"}
          envFrom:
            - secretRef: {name: maprun-queue}
            - secretRef: {name: maprun-aws}
          ports:
            - containerPort: 4222
          resources:
            requests: {cpu: "1", memory: 512Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: thumbs-engine
spec:
  selector: {app: thumbs-engine}
  publishNotReadyAddresses: true # workers must reach an engine that is letting its tasks finish
  ports:
    - port: 4222
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: thumbs-worker
spec:
  replicas: 20
  selector:
    matchLabels: {app: thumbs-worker}
  template:
    metadata:
      labels: {app: thumbs-worker}
    spec:
      terminationGracePeriodSeconds: 120 # longer than a task
      shareProcessNamespace: true # so that the processes a command leaves behind are reaped
      securityContext: {runAsNonRoot: true}
      containers:
        - name: worker
          image: registry.example.com/thumbs:1
          args: [worker, --queue, "nats://thumbs-engine:4222", -j, "8", --, python3, /app/thumb.py]
          envFrom:
            - secretRef: {name: maprun-queue}
            - secretRef: {name: maprun-aws} # for the command; maprun worker needs no bucket
          resources:
            requests: {cpu: "4", memory: 2Gi}
