/* The agent puts the folder of our sitecustomize.py first in PYTHONPATH. A script must not see it,
 * or ${PYTHONPATH:-src} and make's ?= would go wrong, and must not lose it by setting the variable.
 * So we hide it, which in Python is left to sitecustomize.py, and put it first again at each exec.
 */
#include "library.h"

#define PYTHON_FOLDER "python"

/* Null unless the program is Python, or is written in Go. Go's exec is not the C library's, and
 * container runtimes must pass the folder on. */
extern int Py_IsInitialized(void) __attribute__((weak, visibility("default")));
extern char* _cgo_topofstack(void) __attribute__((weak, visibility("default")));

/* Null unless the list starts with our folder. */
static char* after_python_folder(char* list) {
  char* rest = value_after(list, hook_folder);
  if (rest != NULL) rest = value_after(rest, PYTHON_FOLDER);
  return rest != NULL && (*rest == '\0' || *rest == ':') ? rest : NULL;
}

bool hide_python_folder(char* entry) {
  char* list = value_after(entry, PYTHON_PATH_PREFIX);
  const bool needs_it = Py_IsInitialized != NULL || _cgo_topofstack != NULL;
  char* rest = hook_folder[0] != '\0' && !needs_it ? after_python_folder(list) : NULL;
  if (rest == NULL) return false;
  if (*rest == '\0') return true;
  if (strlen(rest) > most_python_path_bytes) return false; /* we could not put it back */
  for (++rest; *list != '\0'; ++list) *list = *rest == '\0' ? '\0' : *rest++;
  return false;
}

size_t python_path_bytes(char* entry) {
  char* const list = entry == NULL ? "" : value_after(entry, PYTHON_PATH_PREFIX);
  if (hook_folder[0] == '\0' || after_python_folder(list) != NULL ||
      strchr(hook_folder, ':') != NULL || strlen(list) > most_python_path_bytes) {
    return 0;
  }
  return sizeof PYTHON_PATH_PREFIX PYTHON_FOLDER ":" + strlen(hook_folder) + strlen(list);
}

void write_python_path(char* entry, char* result) {
  const char* const list = entry == NULL ? "" : value_after(entry, PYTHON_PATH_PREFIX);
  char* const end = stpcpy(stpcpy(stpcpy(result, PYTHON_PATH_PREFIX), hook_folder), PYTHON_FOLDER);
  if (*list != '\0') stpcpy(stpcpy(end, ":"), list); /* an empty entry would mean "." */
}
