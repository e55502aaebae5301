"""Stands in for GNOME Shell's notification service.

As GNOME does, it runs a body's lines together, shows six lines of that, and keeps three notifications: a fourth
destroys the oldest, as expired. It prints a line of JSON for each notification that is shown or closed.
Commands on standard input: `press ID BUTTON`, `dismiss ID`, `expire ID`, and `press-at-once BUTTON`.
"""

import html
import json
import os
import re
import select
import sys
import textwrap

from jeepney import DBusAddress, HeaderFields, MessageType, new_method_return, new_signal
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

NAME = "org.freedesktop.Notifications"
SERVICE = DBusAddress("/org/freedesktop/Notifications", interface=NAME)
EXPIRED, DISMISSED, WITHDRAWN = 1, 2, 3

bus = open_dbus_connection()
shown = []
last_id = 0
press_at_once = None


def report(**fields):
    print(json.dumps(fields), flush=True)


def close(number, reason):
    if number in shown:
        shown.remove(number)
        bus.send(new_signal(SERVICE, "NotificationClosed", "uu", (number, reason)))
        report(closed=number, reason=reason)


def press(number, key):
    bus.send(new_signal(SERVICE, "ActionInvoked", "us", (number, key)))
    close(number, DISMISSED)


def notify(call):
    global last_id
    _app, _replaces, _icon, title, body, actions, _hints, _timeout = call.body
    while len(shown) >= 3:
        close(shown[0], EXPIRED)
    last_id += 1
    shown.append(last_id)
    lines = textwrap.wrap(html.unescape(re.sub("</?b>", "", body.replace("\n", " "))), 50)
    report(shown=last_id, title=title, text=" ".join(lines[:6]), is_whole=len(lines) <= 6, buttons=actions[1::2])
    bus.send(new_method_return(call, "u", (last_id,)))
    if press_at_once:
        press(last_id, press_at_once)


def answer(call):
    match call.header.fields[HeaderFields.member]:
        case "GetCapabilities":
            bus.send(new_method_return(call, "as", (["actions", "body", "body-markup", "icon-static", "persistence"],)))
        case "GetServerInformation":
            bus.send(new_method_return(call, "ssss", (sys.argv[1], "GNOME", "46.0", "1.2")))
        case "Notify":
            notify(call)
        case "CloseNotification":
            close(call.body[0], WITHDRAWN)
            bus.send(new_method_return(call))


def obey(command):
    global press_at_once
    match command.split(maxsplit=2):
        case ["press", number, button]:
            press(int(number), button)
        case ["dismiss", number]:
            close(int(number), DISMISSED)
        case ["expire", number]:
            close(int(number), EXPIRED)
        case ["press-at-once", button]:
            press_at_once = button
            report(ready=True)


bus.send_and_get_reply(message_bus.RequestName(NAME))
report(ready=True)
while True:
    try:
        message = bus.receive(timeout=0.02)
        if message.header.message_type == MessageType.method_call:
            answer(message)
    except TimeoutError:
        if select.select([0], [], [], 0)[0]:
            for line in os.read(0, 4096).decode().splitlines():
                obey(line)
