"""From counted runs to plot totals, maps and yield. docs/survey.md describes it."""
