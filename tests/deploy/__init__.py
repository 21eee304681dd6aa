"""What lies in deploy/, proved as far as can be without a container engine or Grafana."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
