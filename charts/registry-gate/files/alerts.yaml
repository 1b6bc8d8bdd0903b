# A plain Prometheus rule file. The chart ships it as a PrometheusRule.
groups:
  - name: registry-gate
    rules:
      - alert: RegistryPullsFailing
        # Not registry_gate_ready, which a drain lowers and --stay-ready keeps up.
        expr: max without (type, status) (registry_gate_condition{type="PullReady", status="True"}) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The registry at {{ $labels.instance }} cannot serve pulls.
          description: The gate's page at / gives the cause and the fix.

      - alert: RegistryPushesFailing
        # Not PushReady, which is False for a registry that is read-only on purpose.
        expr: >-
          max without (check, code, impact) (registry_gate_finding{impact="push"})
          and ignoring (type, status) registry_gate_condition{type="PullReady", status="True"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The registry at {{ $labels.instance }} serves pulls but cannot take pushes.
          description: The gate's page at / gives the cause and the fix.

      - alert: RegistryCheckStale
        expr: max without (code, impact) (registry_gate_finding{code="check_stale"})
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The check {{ $labels.check }} at {{ $labels.instance }} has no fresh result.
          description: See whether the gate is short of CPU or its log is blocked.

      - alert: RegistryCertificateExpiring
        expr: max without (code, impact) (registry_gate_finding{code="certificate_expiring"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.check }} certificate at {{ $labels.instance }} has less than 14 days left.
          description: Renew it. The front picks up a new certificate by itself; the registry needs a restart.

      # Takes over from the last when a token certificate does expire.
      - alert: RegistryLoginsRefused
        expr: max without (check, code, impact) (registry_gate_finding{code="auth_file_invalid", impact="none"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The registry at {{ $labels.instance }} refuses some users or tokens.
          description: The gate's page at / gives the cause and the fix.
