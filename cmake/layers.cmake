# sumbox_layer(NAME [source...]) makes the library sumbox_NAME from the current folder.
#
# Headers are included by their path from the root. A layer offers them through a directory of
# links to its own alone, so no layer can include from one that it does not link. A subfolder with
# a CMakeLists.txt is a layer of its own.
function(sumbox_layer name)
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(REMOVE_RECURSE ${view})
  file(MAKE_DIRECTORY ${view}/${path})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
  foreach(entry IN LISTS entries)
    set(original ${CMAKE_CURRENT_SOURCE_DIR}/${entry})
    if(NOT EXISTS ${original}/CMakeLists.txt)
      file(CREATE_LINK ${original} ${view}/${path}/${entry} SYMBOLIC)
    endif()
  endforeach()

  if(ARGN)
    add_library(sumbox_${name} STATIC ${ARGN})
    target_include_directories(sumbox_${name} PUBLIC ${view})
  else()
    add_library(sumbox_${name} INTERFACE)
    target_include_directories(sumbox_${name} INTERFACE ${view})
  endif()
endfunction()
