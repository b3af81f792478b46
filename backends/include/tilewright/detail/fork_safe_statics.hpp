// Makes the function-local statics of the file that includes it safe against fork().
//
// A static is initialised under a lock of the C++ ABI, which a child could inherit held. These aliases send
// this file's calls, and no others, to wrappers that hold a DeferFork meanwhile. So its rules apply to the
// initialisers.
#pragma once

asm(".set __cxa_guard_acquire, tilewright_guard_acquire\n"
    ".set __cxa_guard_release, tilewright_guard_release\n"
    ".set __cxa_guard_abort, tilewright_guard_abort");
