# UNTESTED. A run of 64 shards on Kubernetes, for the KubeRay operator, 1.6 or later.
# The image needs flemingviot and Ray, and s3fs for the store.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: flemingviot
spec:
  entrypoint: >-
    flemingviot qsd egg-crate --method ins --particles 100000000 --time 100 --replicas 1
    --no-check --shards 64 --seed 1 --ray auto --out s3://YOUR-BUCKET/run.zarr
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"  # That of the image.
    # The operator makes a random token, keeps it in a Secret, and gives it to every pod.
    authOptions: { mode: token }
    headGroupSpec:
      # The head keeps its cores for the driver and the coordinator.
      rayStartParams: { num-cpus: "0" }
      template:
        spec:
          containers:
            - name: head
              image: YOUR-REGISTRY/flemingviot:latest
              resources:
                limits: { cpu: "4", memory: 16Gi }
    workerGroupSpecs:
      - groupName: shards
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: YOUR-REGISTRY/flemingviot:latest
                resources:
                  limits: { cpu: "16", memory: 16Gi }
