/* Puts a Python wrapper behind a method that looks as built-in as the pybind11 one that it
 * replaces. With a Python function there, C++ would take it for a subclass's override, and
 * torch.compile would give up on the caller's whole frame. */
#include <stdlib.h>
#include <string.h>

#include "recorder.h"

/* From Python's stable ABI, so that one build serves every version. They are weak because this
 * library is also loaded into programs without Python. */
#define FROM_PYTHON extern __attribute__((weak, visibility("default")))
typedef struct PyObject PyObject;
struct PyMethodDef {
  const char* name;
  PyObject* (*function)(PyObject* self, PyObject* args, PyObject* keywords);
  int flags;
  const char* doc;
};
enum { takes_args_and_keywords = 3 };
FROM_PYTHON PyObject* PyCFunction_NewEx(struct PyMethodDef*, PyObject* self, PyObject* module);
FROM_PYTHON PyObject* PyErr_NoMemory(void);
FROM_PYTHON PyObject* PyObject_Call(PyObject* callable, PyObject* args, PyObject* keywords);
FROM_PYTHON PyObject* PyObject_Type(PyObject* object);
FROM_PYTHON PyObject* PyTuple_GetItem(PyObject* tuple, long index);
FROM_PYTHON long PyTuple_Size(PyObject* tuple);
FROM_PYTHON void Py_DecRef(PyObject* object);

enum { owner_place, wrapper_place, real_place };

/* A subclass goes straight to the real method, since pybind11 recognises an override's call of
 * super() by the innermost Python frame. */
static PyObject* dispatch(PyObject* parts, PyObject* args, PyObject* keywords) {
  PyObject* const type = PyTuple_Size(args) > 0 ? PyObject_Type(PyTuple_GetItem(args, 0)) : NULL;
  const bool is_wrapped = type == PyTuple_GetItem(parts, owner_place);
  Py_DecRef(type);
  PyObject* const chosen = PyTuple_GetItem(parts, is_wrapped ? wrapper_place : real_place);
  return PyObject_Call(chosen, args, keywords);
}

/* `parts` is a tuple of the class, the wrapper and the real method. The result is never freed. */
EXPORTED PyObject* xrun_python_builtin(const char* name, const char* doc, PyObject* parts) {
  struct PyMethodDef* const definition = malloc(sizeof *definition);
  if (definition == NULL) return PyErr_NoMemory();
  *definition = (struct PyMethodDef){strdup(name), dispatch, takes_args_and_keywords, strdup(doc)};
  return PyCFunction_NewEx(definition, parts, NULL);
}
