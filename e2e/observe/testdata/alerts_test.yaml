rule_files: [../../../charts/registry-gate/files/alerts.yaml]
tests:
  - name: an outage is one alert; a blip is none
    interval: 1m
    input_series:
      - {series: 'registry_gate_condition{instance="down",type="PullReady",status="True"}', values: 1 0x9 1}
      - {series: 'registry_gate_finding{instance="down",check="store",code="access_denied",impact="push"}', values: _ 1x9 stale}
      - {series: 'registry_gate_condition{instance="blip",type="PullReady",status="True"}', values: 1 0 1x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: RegistryPullsFailing}
      - eval_time: 3m
        alertname: RegistryPullsFailing
        exp_alerts:
          - exp_labels: {instance: down, severity: critical}
            exp_annotations:
              summary: The registry at down cannot serve pulls.
              description: The gate's page at / gives the cause and the fix.
      - {eval_time: 9m, alertname: RegistryPushesFailing}
      - {eval_time: 11m, alertname: RegistryPullsFailing}

  - name: failing pushes alert though their cause changes; a drained, read-only registry does not
    interval: 1m
    input_series:
      - {series: 'registry_gate_condition{instance="full",type="PullReady",status="True"}', values: 1x9}
      - {series: 'registry_gate_finding{instance="full",check="store",code="storage_error",impact="push"}', values: 1x2 stale}
      - {series: 'registry_gate_finding{instance="full",check="store",code="storage_full",impact="push"}', values: _x3 1x6}
      - {series: 'registry_gate_condition{instance="idle",type="PullReady",status="True"}', values: 1x9}
      - {series: 'registry_gate_condition{instance="idle",type="PushReady",status="True"}', values: 0x9}
      - {series: 'registry_gate_ready{instance="idle"}', values: 0x9}
    promql_expr_test:
      - {eval_time: 4m, expr: 'ALERTS{alertstate="firing"}'}
      - eval_time: 5m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RegistryPushesFailing",instance="full"}', value: 1}

  - name: a stale check is named; one that was only slow to start is not
    interval: 1m
    input_series:
      - {series: 'registry_gate_finding{instance="a",check="store",code="check_stale",impact="pull"}', values: 1x5}
      - {series: 'registry_gate_finding{instance="a",check="upstream",code="check_stale",impact="pull"}', values: 1 stale}
    promql_expr_test:
      - eval_time: 1m
        expr: count by (alertname, check) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RegistryCheckStale",check="store"}', value: 1}

  - name: the registry's certificate, the front's, and a token's that has run out
    interval: 1m
    input_series:
      - {series: 'registry_gate_finding{instance="a",check="tls",code="certificate_expiring",impact="none"}', values: 1x20}
      - {series: 'registry_gate_finding{instance="13d",check="front",code="certificate_expiring",impact="none"}', values: 1x20}
      - {series: 'registry_gate_finding{instance="b",check="auth",code="auth_file_invalid",impact="none"}', values: 1x20}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (alertname, instance, check) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="RegistryCertificateExpiring",instance="a",check="tls"}', value: 1}
          - {labels: '{alertname="RegistryCertificateExpiring",instance="13d",check="front"}', value: 1}
          - {labels: '{alertname="RegistryLoginsRefused",instance="b"}', value: 1}
