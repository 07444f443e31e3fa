/* Usage: console_event PID EVENT
 *
 * Gives a process that a test has started a console event, as Windows does: on a new thread in it, at
 * CtrlRoutine. No documented call sends the event of a closing console, or any event to one process.
 */
#include <stdlib.h>
#include <windows.h>

int main(int count, char **arguments) {
    if (count != 3) {
        return 2;
    }
    HANDLE process = OpenProcess(PROCESS_ALL_ACCESS, FALSE, strtoul(arguments[1], NULL, 10));
    void *routine = (void *)GetProcAddress(GetModuleHandleA("kernelbase.dll"), "CtrlRoutine");
    void *event = (void *)(ULONG_PTR)strtoul(arguments[2], NULL, 10);
    if (process == NULL || routine == NULL) {
        return 1;
    }
    return CreateRemoteThread(process, NULL, 0, (LPTHREAD_START_ROUTINE)routine, event, 0, NULL) == NULL;
}
