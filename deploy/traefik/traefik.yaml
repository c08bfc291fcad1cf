# Traefik asks weir about each request. The policy needs: gateways: {http: 127.0.0.1:7080}
global:
  checkNewVersion: false
  sendAnonymousUsage: false
entryPoints:
  llm:
    address: 0.0.0.0:8080
providers:
  file:
    filename: /etc/traefik/weir.yaml
