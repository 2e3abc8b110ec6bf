# sumbox_layer(NAME source...) makes the static library sumbox_NAME from the current folder.
#
# Headers are included as "folder/file.hpp". Each folder is reached through a directory that holds
# a link to it alone, so a layer cannot include from one that it does not link.
function(sumbox_layer name)
  add_library(sumbox_${name} STATIC ${ARGN})
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX REPLACE "/.*" "" folder ${path})
  set(view ${PROJECT_BINARY_DIR}/layers/${folder})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)
  target_include_directories(sumbox_${name} PUBLIC ${view})
endfunction()
