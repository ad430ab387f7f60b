# Where the namespace is filled in, besides annotations.
varReference:
  - {kind: Certificate, path: spec/dnsNames}
