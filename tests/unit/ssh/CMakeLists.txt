xrun_add_unit_tests(ssh xrun_scheduler_adapters config_test.cpp keys_test.cpp)
target_link_libraries(ssh_tests PRIVATE OpenSSL::Crypto)
