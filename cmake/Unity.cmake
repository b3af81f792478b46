# Compiles each folder of a target as one translation unit. Its files share most of their headers and template
# instances, so that takes about half the time. Their private names must then differ.
function(tilewright_unite_folders target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TILEWRIGHT_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
endfunction()
