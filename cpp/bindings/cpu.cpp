// Tells Python which builds of the engine this processor can run. Compiled for the oldest processor.
#include <Python.h>

#include <cstring>

namespace {

struct Level {
  const char* name;
  bool supported;
};

PyObject* levels(PyObject*, PyObject*) {
  const Level best_first[] = {
#ifdef __x86_64__
      {"avx512", __builtin_cpu_supports("x86-64-v4") != 0},
      {"avx2", __builtin_cpu_supports("x86-64-v3") != 0},
#endif
      {"baseline", true}};
  PyObject* names = PyList_New(0);
  for (const Level& level : best_first) {
    if (!names || !level.supported || !std::strstr(FASTSGD_LEVELS, level.name)) continue;
    PyObject* name = PyUnicode_FromString(level.name);
    if (!name || PyList_Append(names, name) < 0) Py_CLEAR(names);
    Py_XDECREF(name);
  }
  return names;
}

PyMethodDef methods[] = {{"levels", levels, METH_NOARGS, "The builds that can run here, fastest first."}, {}};
PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__cpu() { return PyModule_Create(&definition); }
