- id: sandal-review
  name: Review SQL migrations
  description: Finds statements that would fail, lose data, or block traffic.
  entry: sandal-db review
  language: system
  require_serial: true
  files: (?i)\.sql$
