# The rules of alerts.yaml, for the Prometheus Operator. A test keeps the two alike.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: signqa}
spec:
  groups:
    - name: signqa
      rules:
        - alert: SignqaDown
          expr: absent(up{job="signqa"} == 1)
          for: 5m
          labels: {severity: critical}
          annotations: {summary: "The server, or the cluster's head, cannot be scraped."}
        - alert: SignqaStageMissing
          expr: count(sum by (deployment) (signqa_replicas{deployment=~"ingress|detect|encode"})) < 3
          for: 5m
          labels: {severity: critical}
          annotations: {summary: A stage has no replica. Look for pods or GPUs that are pending.}
        - alert: SignqaCatalogDown
          expr: up{job="signqa"} == 1 unless on (instance) signqa_store_images
          for: 5m
          labels: {severity: critical}
          annotations: {summary: The store or its catalog does not answer.}
        - alert: SignqaErrors
          expr: >-
            sum(rate(signqa_requests_total{route=~"/v1/.*", status=~"5.."}[5m]))
            / sum(rate(signqa_requests_total{route=~"/v1/.*"}[5m])) > 0.02
          for: 5m
          labels: {severity: critical}
          annotations: {summary: Over 2% of requests fail.}
        - alert: SignqaOverloaded
          expr: >-
            sum(rate(signqa_requests_total{route=~"/v1/.*", status="429"}[5m]))
            / sum(rate(signqa_requests_total{route=~"/v1/.*"}[5m])) > 0.05
          for: 15m
          labels: {severity: warning}
          annotations: {summary: Scaling has not caught up. Raise the limits on replicas or pods.}
        - alert: SignqaSlow
          expr: >-
            histogram_quantile(0.99,
            sum by (le) (rate(signqa_request_seconds_bucket{route="/v1/answer"}[5m]))) > 2.5
          for: 10m
          labels: {severity: warning}
          annotations: {summary: Over 1% of answers take longer than 2.5 s.}
        - alert: SignqaStoreFull
          expr: sum(increase(signqa_store_refusals_total[10m])) > 0
          labels: {severity: warning}
          annotations: {summary: Uploads are being refused for lack of room.}
        - alert: SignqaAbstaining
          expr: >-
            sum by (model) (rate(signqa_abstentions_total[15m]))
            / sum by (model) (rate(signqa_answers_total[15m])) > 0.5
          for: 30m
          labels: {severity: warning}
          annotations: {summary: Most answers are null. The model or the photos may have changed.}
