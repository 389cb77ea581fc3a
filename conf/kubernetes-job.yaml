# One xrun in each of two pods. Make their key first:
#   kubectl create secret generic xrun-key --from-literal=key=$(openssl rand -hex 32)
#   kubectl apply -f kubernetes-job.yaml
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None # gives each pod a name, such as train-0.train
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0 # all pods fail together; for another attempt, add --max-restarts
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      terminationGracePeriodSeconds: 40 # longer than xrun's own grace period
      containers:
        - name: train
          image: your-image # with xrun and your program in PATH
          command: [xrun, --nnodes=2, --nproc-per-node=gpu, --master-addr=train-0.train]
          args: [--key-file=/run/xrun-key/key, train]
          env:
            - name: PET_NODE_RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          resources:
            limits:
              nvidia.com/gpu: 4
          volumeMounts:
            - {name: key, mountPath: /run/xrun-key, readOnly: true}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: key
          # If the image's user is not root, also set securityContext.fsGroup.
          secret: {secretName: xrun-key, defaultMode: 0440}
        - name: shared-memory
          emptyDir: {medium: Memory}
