rf_python_test(Layers.FoldersIncludeOnlyLowerOnes check_layers.py ${RF_LAYERS})
