groups:
  - name: boxsieve
    rules:
      - alert: BoxsieveDown
        expr: up{job="boxsieve"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot reach the server {{ $labels.instance }}.

      - alert: BoxsieveFailing
        expr: |
          sum by (job) (rate(boxsieve_requests_total{status="INTERNAL"}[5m]))
            / sum by (job) (rate(boxsieve_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail inside the server. Its log has the details.

      - alert: BoxsieveOverloaded
        expr: |
          sum by (job) (rate(boxsieve_requests_total{status=~"RESOURCE_EXHAUSTED|DEADLINE_EXCEEDED"}[5m]))
            / sum by (job) (rate(boxsieve_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests meet a limit or run out of time. Add workers or replicas.

      - alert: BoxsieveModelRefusesInput
        expr: |
          sum by (job, model) (rate(boxsieve_requests_total{model!="", status="INVALID_ARGUMENT"}[5m]))
            / sum by (job, model) (rate(boxsieve_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the requests for {{ $labels.model }} are refused. The log says why.

      # Lengthen the half hour where empty scenes are usual, as at night.
      - alert: BoxsieveModelBlind
        expr: |
          sum by (job, model) (increase(boxsieve_images_total{model!=""}[30m])) > 100
            and sum by (job, model) (increase(boxsieve_detections_total[30m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The model {{ $labels.model }} has found nothing for half an hour. Check its input and its head.

      - alert: BoxsieveInvalidRows
        expr: sum by (job, model) (rate(boxsieve_invalid_rows_total{model!=""}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The model {{ $labels.model }} keeps giving NaN or infinite values.

      - alert: BoxsieveDetectionsTruncated
        expr: |
          sum by (job, model) (rate(boxsieve_truncated_images_total{model!=""}[5m]))
            / sum by (job, model) (rate(boxsieve_images_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of the images of {{ $labels.model }} lose detections to a limit such as max_detections.
