if(NOT SUMBOX_BOX)
  return()
endif()

sumbox_test(config SOURCES mistakes_test.cpp quantity_test.cpp reading_test.cpp
            released_test.cpp USES sumbox_config)
target_compile_definitions(test_config PRIVATE SUMBOX_EXAMPLES="${PROJECT_SOURCE_DIR}/config"
                           SUMBOX_RELEASED="${CMAKE_CURRENT_SOURCE_DIR}/released")
# GCC 12 warns wrongly of every "literal" + std::string that it inlines (its bug 105329).
target_compile_options(test_config PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
