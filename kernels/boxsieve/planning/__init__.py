"""A call as data: the job that both back ends read, and the plan that fills it in."""
