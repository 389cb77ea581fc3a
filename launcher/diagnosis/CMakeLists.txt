target_sources(xrun_launcher PRIVATE census.cpp explanations.cpp inquiry.cpp kill_tally.cpp)
