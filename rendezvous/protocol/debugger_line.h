/* How a debugger in a rank calls its agent: on the watch's socket, with this byte and then lines
 * of text. See docs/protocol.md. _xrun_keyboard.py has the same values. */
#pragma once

#define DEBUGGER_FIRST_BYTE 'd'

/* The agent's answers. */
#define DEBUGGER_HAS_TERMINAL 'y' /* which comes with it */
#define DEBUGGER_HAS_NO_TERMINAL 'n'
#define DEBUGGER_HAS_OWN_INPUT 'o' /* its stdin is not the one that xrun gave to the rank */
