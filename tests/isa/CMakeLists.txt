if(NOT RF_GPU STREQUAL "hip")
  return()
endif()

rf_python_test(Isa.KernelsKeepTheRules check_isa.py ${PROJECT_BINARY_DIR}/kernels.json Library)
rf_python_test(Isa.RulesNoticeFlaws check_isa.py ${PROJECT_BINARY_DIR}/kernels.json Rules)
rf_python_test(Isa.OtherTargetsKeepTheRules check_isa.py ${PROJECT_BINARY_DIR}/kernels.json OtherTargets)
rf_python_test(Isa.DeviceApiKeepsTheRules check_isa.py ${PROJECT_BINARY_DIR}/kernels.json DeviceApi)
