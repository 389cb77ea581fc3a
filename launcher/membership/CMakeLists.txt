xrun_add_room(
  SOURCES agent_batch.cpp elastic_plan.cpp host_discovery.cpp host_pool.cpp recruiter.cpp replan.cpp
    restarts.cpp roster.cpp turnover.cpp
  USES launcher/diagnosis launcher/io launcher/startup)
