# Where the namespace is filled in.
varReference:
  - {kind: Certificate, path: spec/dnsNames}
  - {kind: ClusterRoleBinding, path: subjects/namespace}
  - {kind: ServiceMonitor, path: spec/endpoints/tlsConfig/serverName}
