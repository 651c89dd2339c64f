# promtool test rules deploy/monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a sound server, with a burst of overload that scaling meets, raises nothing
    interval: 1m
    input_series:
      - &up {series: 'up{job="signqa", instance="head"}', values: 1x60}
      - &store {series: 'signqa_store_images{instance="head"}', values: 9x60}
      - &ingress {series: 'signqa_replicas{deployment="ingress"}', values: 1x60}
      - &detect {series: 'signqa_replicas{deployment="detect"}', values: 1x60}
      - {series: 'signqa_replicas{deployment="encode"}', values: 1x60}
      - &served {series: 'signqa_requests_total{route="/v1/answer", status="200"}', values: 0+100x60}
      - {series: 'signqa_requests_total{route="/v1/answer", status="500"}', values: 0+1x60}
      - {series: 'signqa_requests_total{route="/v1/answer", status="429"}', values: 0+100x5 500x55}
      - {series: 'signqa_requests_total{route="/readyz", status="503"}', values: 0+50x60}
      - {series: 'signqa_request_seconds_bucket{route="/v1/answer", le="2.5"}', values: 0+100x60}
      - &timed {series: 'signqa_request_seconds_bucket{route="/v1/answer", le="10"}', values: 0+100x60}
      - &all {series: 'signqa_request_seconds_bucket{route="/v1/answer", le="+Inf"}', values: 0+100x60}
      - {series: signqa_store_refusals_total, values: 3x60}
      - &answers {series: 'signqa_answers_total{model="signqa"}', values: 0+100x60}
      - {series: 'signqa_abstentions_total{model="signqa"}', values: 0+20x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 59m, exp_samples: []}

  - name: a server that stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="signqa", instance="head"}', values: 1x9 0x50}
      - *store
    alert_rule_test:
      - {alertname: SignqaDown, eval_time: 13m, exp_alerts: []}
      - alertname: SignqaDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The server, or the cluster's head, cannot be scraped."}

  - name: each fault that lasts raises its alert
    interval: 1m
    input_series:
      - *up
      - *ingress
      - *detect
      - *served
      - {series: 'signqa_requests_total{route="/v1/images", status="503"}', values: 0+5x60}
      - {series: 'signqa_requests_total{route="/v1/answer", status="429"}', values: 0+10x60}
      - {series: 'signqa_request_seconds_bucket{route="/v1/answer", le="2.5"}', values: 0+95x60}
      - *timed
      - *all
      - {series: signqa_store_refusals_total, values: 0+1x60}
      - *answers
      - {series: 'signqa_abstentions_total{model="signqa"}', values: 0+60x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="SignqaStageMissing"}', value: 1}
          - {labels: '{alertname="SignqaCatalogDown"}', value: 1}
          - {labels: '{alertname="SignqaErrors"}', value: 1}
          - {labels: '{alertname="SignqaOverloaded"}', value: 1}
          - {labels: '{alertname="SignqaSlow"}', value: 1}
          - {labels: '{alertname="SignqaStoreFull"}', value: 1}
          - {labels: '{alertname="SignqaAbstaining"}', value: 1}
