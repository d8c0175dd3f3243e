- id: consign-check
  name: consign check
  description: Finds the mistakes in DataWorks, DataX and CDM jobs and their data source files.
  entry: consign check --skip-other-files
  language: system
  files: \.(json|ya?ml)$
  # One process sees all the files, so that it can compare their outputs.
  require_serial: true
