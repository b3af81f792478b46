// Makes function-local statics safe against fork(). The build includes it in each source of the library.
//
// A static is initialised under a lock of the C++ ABI, which a child could inherit held. These aliases send
// the library's calls, and no others, to wrappers in fork.cpp that hold a DeferFork meanwhile. So its rules
// apply to the initialisers.
#pragma once

#ifndef TILEWRIGHT_DEFINES_GUARDS
asm(".set __cxa_guard_acquire, tilewright_guard_acquire\n"
    ".set __cxa_guard_release, tilewright_guard_release\n"
    ".set __cxa_guard_abort, tilewright_guard_abort");
#endif
