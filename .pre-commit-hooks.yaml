- id: zonewise-gate
  name: zonewise gate
  description: Fails if the manifests make zone placement worse.
  entry: zonewise gate
  language: python
  files: \.(ya?ml|json)$
  # One process must see all the files, or a Deployment would be judged without its budget.
  require_serial: true
