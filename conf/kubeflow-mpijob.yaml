# For Kubeflow's MPI operator, which writes the host file and the ssh keys, and names them in
# Open MPI's variables:
#   kubectl apply -f kubeflow-mpijob.yaml
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: train
spec:
  slotsPerWorker: 4
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
    backoffLimit: 0
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: your-image # with ssh, sshd, xrun and your program
              # The operator does not hand out the pods' host keys, so they cannot be checked.
              command:
                - xrun
                - --ssh-option=StrictHostKeyChecking=no
                - --ssh-option=UserKnownHostsFile=/dev/null
              args: [train]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: your-image
              command: [/usr/sbin/sshd, -De, -o, StrictModes=no] # the keys' folder is a volume
              readinessProbe:
                tcpSocket: {port: 22}
              resources:
                limits:
                  nvidia.com/gpu: 4
              volumeMounts:
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - name: shared-memory
              emptyDir: {medium: Memory}
