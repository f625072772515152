# The test workload: one of each kind of thing that day-two work can harm. tests/cluster/workload.rs judges it.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}
      containers:
        - name: web
          image: lab.test/base:lab
          # Like a well-made server, it answers on until kube-proxy has had time to take it out of the Service.
          command: [sh, -c, "echo shop >/tmp/index.html; trap 'sleep 8; exit' TERM; httpd -f -p 8080 -h /tmp & wait"]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 3, timeoutSeconds: 3}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: web}}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: shop-db}
spec:
  capacity: {storage: 10Mi}
  accessModes: [ReadWriteOnce]
  storageClassName: local
  claimRef: {namespace: shop, name: data-db-0}
  local: {path: /srv/shop-db}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: shop.example.com/volume, operator: Exists}]}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers:
        - name: db
          image: lab.test/base:lab
          # Each row is its own line number, so a row that is lost leaves a gap.
          command:
            - sh
            - -c
            - |
              trap exit TERM
              touch /data/rows
              row=$(tail -n 1 /data/rows)
              while sleep 1; do row=$((row + 1)); echo $row >>/data/rows; done
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], storageClassName: local, resources: {requests: {storage: 10Mi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache, namespace: shop}
spec:
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      containers:
        - name: cache
          image: lab.test/base:lab
          command: [sh, -c, "date >>/cache/filled; trap exit TERM; sleep 99d & wait"]
          volumeMounts: [{name: cache, mountPath: /cache}]
      volumes: [{name: cache, emptyDir: {}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: shop}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers:
        - {name: agent, image: "lab.test/base:lab", command: [sh, -c, "trap exit TERM; sleep 99d & wait"]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: report, namespace: shop}
spec:
  # An eviction does not count as a failure, so the Job starts over on another node.
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    metadata: {labels: {app: report}}
    spec:
      restartPolicy: Never
      containers:
        - {name: report, image: "lab.test/base:lab", command: [sh, -c, "trap 'exit 1' TERM; sleep 99d & wait"]}
---
# A drain leaves it, and it writes to its node's disk, so it goes on witnessing while the API is down.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: client, namespace: shop}
spec:
  selector: {matchLabels: {app: client}}
  template:
    metadata: {labels: {app: client}}
    spec:
      containers:
        - name: client
          image: lab.test/base:lab
          # A line for each call: when it began, to what, and `ok` or the error. Only a known token may read /api.
          command:
            - sh
            - -c
            - |
              service() { wget -q -T 4 -O /dev/null http://web/; }
              api() {
                  read -r token </var/run/secrets/kubernetes.io/serviceaccount/token
                  wget -q -T 4 -O /dev/null --no-check-certificate --header "Authorization: Bearer $token" \
                      "https://$KUBERNETES_SERVICE_HOST/api"
              }
              call_each_second() {
                  echo $EPOCHSECONDS $1 the client started >>/log/calls
                  while true; do
                      sleep 1 &
                      began=$EPOCHSECONDS
                      said=$($1 2>&1) && said=ok
                      echo $began $1 ${said:-failed} >>/log/calls
                      wait
                  done
              }
              trap exit TERM
              call_each_second service &
              call_each_second api &
              wait
          volumeMounts: [{name: log, mountPath: /log}]
      volumes: [{name: log, hostPath: {path: /var/log/shop, type: DirectoryOrCreate}}]
