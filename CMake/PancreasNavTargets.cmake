# Every file under the given folders, as Python scripts and other resources.
# A list kept by hand would miss a file that works from a clone, and fail only once installed.
function(pancreasnav_files scripts_name resources_name)
  if(NOT CMAKE_SCRIPT_MODE_FILE)
    set(watch CONFIGURE_DEPENDS)
  endif()
  list(TRANSFORM ARGN APPEND "/*" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE scripts RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ${watch} ${patterns})
  list(FILTER scripts EXCLUDE REGEX "(^|/)(__pycache__/|\\.)")
  set(resources ${scripts})
  list(FILTER scripts INCLUDE REGEX "\\.py$")
  list(FILTER resources EXCLUDE REGEX "\\.py$")
  set(${scripts_name} ${scripts} PARENT_SCOPE)
  set(${resources_name} ${resources} PARENT_SCOPE)
endfunction()

# A module: NAME.py, NAMELib and Resources, with its self-test registered with CTest.
function(pancreasnav_module name)
  pancreasnav_files(scripts resources ${name}Lib Resources)
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${name}.py ${scripts} RESOURCES ${resources} WITH_GENERIC_TESTS)
  if(BUILD_TESTING)
    slicer_add_python_unittest(SCRIPT ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/${name}.py)
  endif()
endfunction()
