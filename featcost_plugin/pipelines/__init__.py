"""What feeds each view, and what else that feeds: from dbt's manifest, a job history and the work tree."""

from featcost_plugin.pipelines.upstream import with_pipelines

__all__ = ["with_pipelines"]
