# For `kubectl apply --server-side -k deploy`: see docs/how-to/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - kubernetes/service.yaml
  - kubernetes/statefulset.yaml

images:
  - name: einloom
    newName: einloom  # Put your registry in front.
    newTag: 0.1.0

# A generated name has a hash of the content, so a change restarts the pods, which read these files
# only when they start. And there is no ready-made token that someone could forget to replace.
secretGenerator:
  - name: einloom-secrets
    files:
      - secrets/tls.crt
      - secrets/tls.key
      - secrets/token

configMapGenerator:
  - name: einloom-domains
    # What `einloom domain export -o deploy/domains` wrote, such as domains/NN.domain.json.
    files: []
